# From the top of the checkout: docker build -f deploy/Dockerfile -t binhouse .

FROM python:3.11.13-slim-bookworm AS installed
ENV PATH=/opt/binhouse/bin:$PATH XDG_CACHE_HOME=/var/cache
RUN --mount=target=/source \
    python -m venv /opt/binhouse \
    && pip install --no-cache-dir -c /source/constraints.txt /source

# This stage downloads a MySQL. Only the compiled kernels are kept.
FROM installed AS warmed
RUN python -m binhouse.demo.warm_up

FROM installed
RUN useradd --uid 10001 --no-create-home --home-dir /var/lib/binhouse binhouse \
    && install -d -o binhouse -g binhouse -m 700 /var/lib/binhouse /var/cache/binhouse
# Writable, as another kind of CPU than the builder's has them compiled again.
COPY --from=warmed --chown=binhouse:binhouse /var/cache/binhouse/kernels /var/cache/binhouse/kernels
USER 10001
WORKDIR /var/lib/binhouse
ENTRYPOINT ["binhouse"]
CMD ["--help"]
