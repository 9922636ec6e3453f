# From the root of the repository: docker build -f deploy/Dockerfile -t wopf:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN deploy/build-host && deploy/make-root target/release/wopf /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/wopf"]
