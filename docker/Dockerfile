# From the project's root: docker build -f docker/Dockerfile .
# For a GPU, add --build-arg EXTRAS=cuda,s3 --build-arg BACKEND=jax
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}

ARG PG_MAJOR=15
RUN mkdir -p /etc/postgresql-common/createcluster.d \
    && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.d/none.conf \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates "postgresql-plpython3-${PG_MAJOR}" python3-venv tini \
    && rm -rf /var/lib/apt/lists/*

# Our environment comes last, or PL/Python would take its python3 for its own.
ENV PATH=/usr/lib/postgresql/${PG_MAJOR}/bin:$PATH:/opt/pgkeras/bin \
    PGDATA=/var/lib/postgresql/data/cluster LANG=C.UTF-8
ARG EXTRAS=s3
COPY LICENSE README.md pyproject.toml setup.py /source/
COPY migrations /source/migrations
COPY plpython /source/plpython
COPY sql /source/sql
RUN python3 -m venv /opt/pgkeras \
    && /opt/pgkeras/bin/pip install --no-cache-dir "/source[${EXTRAS}]" \
    && pgkeras install \
    && install -d -o postgres -g postgres -m 700 /var/lib/postgresql/data

ARG BACKEND=tensorflow
ENV PGKERAS_BACKEND=${BACKEND} POSTGRES_DB=pgkeras
COPY docker/entrypoint.sh /usr/local/bin/
USER postgres
VOLUME /var/lib/postgresql/data
EXPOSE 5432
STOPSIGNAL SIGINT
# Over TCP, so that it fails while the first start is still setting up.
HEALTHCHECK --interval=10s --start-period=60s CMD ["pg_isready", "--host=127.0.0.1"]
ENTRYPOINT ["tini", "--", "sh", "/usr/local/bin/entrypoint.sh"]
CMD ["postgres", "-c", "listen_addresses=*"]
