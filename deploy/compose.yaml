# streamer in front of Whisper, for Home Assistant. docs/home-assistant.md has the steps.
name: streamer

services:
  streamer:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      STREAMER_TOKEN: ${STREAMER_TOKEN:?put a token in deploy/.env, such as one from openssl rand -hex 16}
      STREAMER_BROKER_PASSWORD:
    ports:
      # Wyoming has no password. If Home Assistant runs elsewhere, put this machine's address in .env as LISTEN.
      - ${LISTEN:-127.0.0.1}:10350:10350
      - 127.0.0.1:8080:8080
    volumes:
      - data:/data
      - ./home.toml:/etc/streamer.toml:ro
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    restart: unless-stopped

  # Leave this out if you have a speech-to-text service already, and name yours in home.toml.
  whisper:
    image: docker.io/rhasspy/wyoming-whisper
    command: --model base-int8 --language en
    volumes:
      - whisper:/data
    restart: unless-stopped

volumes:
  data:
  whisper:
