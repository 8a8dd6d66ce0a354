# Any image with Node 24, and npm in the first, will do.
ARG BUILD_IMAGE=node:24-slim
ARG BASE_IMAGE=node:24-slim

# The bundle is the same on every platform, so it is built without emulation.
FROM --platform=$BUILDPLATFORM $BUILD_IMAGE AS build
WORKDIR /build
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY build.js notices.js tsconfig.json LICENSE ./
COPY src src
RUN npm run build

FROM $BASE_IMAGE
LABEL org.opencontainers.image.title=volume-warden org.opencontainers.image.licenses=Apache-2.0
# With no package.json beside it, only the extension says that this is a module.
COPY --from=build /build/dist/cli.js /app/cli.mjs
COPY --from=build /build/LICENSE /build/dist/NOTICES /build/dist/sbom.cdx.json /usr/share/doc/volume-warden/
USER 65532:65532
# These keep the process small, and bring it back down after a burst of work. A smaller young generation, as under
# --optimize-for-size, costs half as much processor time again. See docs/performance.md.
ENV MALLOC_ARENA_MAX=1
ENV MALLOC_MMAP_THRESHOLD_=131072
ENTRYPOINT ["node", "--min-semi-space-size=4", "--max-semi-space-size=4", "--heap-growing-percent=10", "--no-parallel-scavenge", "--no-maglev", "--expose-gc", "/app/cli.mjs"]
CMD ["serve"]
