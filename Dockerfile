FROM rust:1.100-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev
COPY . /source
RUN cargo install --locked --path /source/crates/seiwal --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libssl3 && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 seiwal && install -d -o seiwal -m 700 /var/lib/seiwal
COPY --from=build /usr/local/bin/seiwal /usr/local/bin/
USER 10001
VOLUME /var/lib/seiwal
# It does not start without --advertise, and --access or --insecure.
ENV SEIWAL_DATA=/var/lib/seiwal SEIWAL_BIND=0.0.0.0
EXPOSE 2181 8080 9090 9091 16010 16020
ENTRYPOINT ["seiwal"]
CMD ["serve"]
