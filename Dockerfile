FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/pubsub ./cmd/pubsub
RUN mkdir /out/data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/pubsub /usr/local/bin/pubsub
COPY --from=build --chown=65532:65532 /out/data /data
# By number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
# This address is beyond loopback: the server starts only with TLS and users, or --insecure.
ENV PUBSUB_LISTEN=:50051 PUBSUB_DATA_DIR=/data
VOLUME /data
EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["pubsub", "health"]
ENTRYPOINT ["pubsub"]
CMD ["serve"]
