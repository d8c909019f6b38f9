memory: 128mb
# A random one, unless it is given.
password: ""
