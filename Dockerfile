# The same files and settings as scripts/build-image gives. The rules are not in the image: they come from ConfigMaps.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN scripts/build-image --root /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
WORKDIR /
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/operule"]
