# The same image as `make image`, for those who build with a container engine. For both architectures under one
# name: `docker buildx build --platform linux/amd64,linux/arm64 --tag IMAGE --push .`
FROM docker.io/library/rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends protobuf-compiler libprotobuf-dev
WORKDIR /src
COPY . .
RUN make build && cp target/*/release/etcd-warden /etcd-warden

# No USER: each pod's manifest sets its own.
FROM scratch
COPY --from=build /etcd-warden /usr/local/bin/etcd-warden
ENV PATH=/usr/local/bin:/usr/bin:/bin
ENTRYPOINT ["/usr/local/bin/etcd-warden"]
