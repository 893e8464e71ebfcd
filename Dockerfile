FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Linked statically, because the same file is the supervisor in applications' own images.
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo rustc --locked --release --package stokehold-cli --bin stoke -- -C target-feature=+crt-static \
    && cp target/release/stoke /stoke

FROM maven:3.9-eclipse-temurin-17 AS adapter
COPY spark-adapter /src
RUN --mount=type=cache,target=/root/.m2 mvn --quiet --batch-mode --file /src package -DskipTests

# Applications that name no image run in this one, so it has a shell and a recent C library.
FROM debian:trixie-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /stoke /usr/local/bin/
COPY --from=adapter /src/target/stokehold-spark.jar /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["stoke"]
