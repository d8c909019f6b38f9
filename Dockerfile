# The same files and settings as scripts/build-image gives. The rules are not in the image: they come from ConfigMaps.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Rules with charts need Helm: build with `--build-arg HELM_VERSION=4.2.0`.
ARG HELM_VERSION=""
RUN if [ -n "$HELM_VERSION" ]; then \
      archive="helm-v$HELM_VERSION-linux-$(dpkg --print-architecture).tar.gz" && cd /tmp \
      && curl -fsSL --remote-name-all "https://get.helm.sh/$archive" "https://get.helm.sh/$archive.sha256sum" \
      && sha256sum --check "$archive.sha256sum" && tar --extract --file "$archive" --strip-components 1; \
    fi
RUN scripts/build-image ${HELM_VERSION:+--helm /tmp/helm} --root /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
WORKDIR /
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/operule"]
