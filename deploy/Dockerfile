# From the root of the repository:
#   docker build -f deploy/Dockerfile -t motelet .
# The base needs a Node.js that package.json allows, npm and a shell.
ARG BASE_IMAGE=node:22-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build

FROM ${BASE_IMAGE} AS package
WORKDIR /opt/motelet
# The bundles in dist hold the dependencies.
COPY package.json ./
COPY --from=build /source/dist dist
COPY --from=build /source/protos protos
COPY --from=build /source/deploy deploy
# Whatever the umask of the checkout was, any user can run it.
RUN mkdir -p bin /state/gateway && ln -s ../dist/src/cli/main.js bin/motelet && chmod -R a+rX .

FROM ${BASE_IMAGE}
COPY --from=package /opt/motelet /opt/motelet
# A new named volume takes its owner from here.
COPY --from=package --chown=65532:65532 /state /var/lib/motelet
ENV PATH=/opt/motelet/bin:$PATH NODE_ENV=production XDG_STATE_HOME=/var/lib
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
# MQTT over TLS, the kubelet API, and health and metrics.
EXPOSE 8883 10250 8080
ENTRYPOINT ["motelet"]
CMD ["--help"]
