# In streamer's source folder: docker build -f deploy/Dockerfile -t streamer .
ARG BASE=docker.io/library/python:3.13-slim

FROM $BASE AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY models models
COPY streamer streamer
RUN python3 -m venv /opt/streamer && /opt/streamer/bin/pip install --no-cache-dir ".[http,wyoming]"

FROM $BASE
RUN useradd --uid 10350 --user-group --home-dir /data --no-create-home streamer \
    && install -d -o streamer -g streamer -m 700 /data
COPY --from=build /opt/streamer /opt/streamer
COPY --chmod=644 deploy/home.toml /etc/streamer.toml
# The volume is also the home folder, so a downloaded model outlives the container.
ENV PATH=/opt/streamer/bin:$PATH HOME=/data STREAMER_STORE=/data/speakers.db STREAMER_KEY_FILE=/data/store.key
USER 10350:10350
WORKDIR /data
VOLUME /data
EXPOSE 8080 10350
HEALTHCHECK --start-period=60s CMD ["python3", "-c", \
    "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8080/healthz', timeout=5)"]
ENTRYPOINT ["streamer"]
CMD ["serve", "--config", "/etc/streamer.toml"]
