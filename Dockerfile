FROM python:3.15-slim AS build
ARG TORCH_INDEX
ENV PIP_NO_CACHE_DIR=1
WORKDIR /source
RUN python -m venv /opt/nextedge
COPY requirements.lock .
COPY scripts/install_torch.py scripts/
RUN /opt/nextedge/bin/python scripts/install_torch.py
COPY . .
RUN /opt/nextedge/bin/pip install --constraint requirements.lock .

FROM python:3.15-slim
RUN useradd --uid 10001 --user-group --home-dir /data nextedge && install -d -o nextedge -g nextedge /data
COPY --from=build /opt/nextedge /opt/nextedge
# Kernels are compiled for the host's processor at the first start. They go on the volume, so the root can be read-only.
ENV PATH=/opt/nextedge/bin:$PATH \
    HOME=/data \
    NUMBA_CACHE_DIR=/data/kernels \
    NEXTEDGE_STORE=/data/store \
    NEXTEDGE_SNAPSHOTS=/data/snapshots \
    NEXTEDGE_HOST=0.0.0.0 \
    NEXTEDGE_PORT=8000
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=5m \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['NEXTEDGE_PORT'])); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
# A stop can take 20 s for requests, and then writes a snapshot. A Dockerfile cannot raise Docker's limit of 10 s, so
# run the image with `--stop-timeout 60`.
ENTRYPOINT ["nextedge"]
CMD ["serve"]
