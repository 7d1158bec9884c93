# A fleet host. From the top of the repository:
#   docker build -f deploy/Dockerfile -t fleet-host .
FROM node:22-bookworm-slim AS package
WORKDIR /source
COPY . .
RUN npm pack --silent --pack-destination /tmp

FROM node:22-bookworm-slim
ARG AGENTS="@anthropic-ai/claude-code @openai/codex @google/gemini-cli"
RUN apt-get update \
  && apt-get install -y --no-install-recommends bubblewrap ca-certificates git git-lfs openssh-client procps tini \
  && rm -rf /var/lib/apt/lists/*
COPY --from=package /tmp/*.tgz /tmp/fleet.tgz
RUN npm install -g /tmp/fleet.tgz $AGENTS && npm cache clean --force && rm /tmp/fleet.tgz

# The image's user `node`, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
ENV HOME=/home/node SHELL=/bin/bash LANG=C.UTF-8
WORKDIR /home/node
VOLUME /home/node
# The keeper runs for as long as the host does, and starts the daemon.
ENTRYPOINT ["tini", "--"]
CMD ["fleet-hostd", "keeper"]
