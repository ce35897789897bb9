# From the repository's root:
#   docker build -f examples/kubesweep/Dockerfile --build-arg VERSION=v1 -t kubesweep:v1 .
# With --build-arg PROGRAM=job-reaper, the image holds only that program.
FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26 AS build
ARG PROGRAM=kubesweep VERSION TARGETARCH
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -o /program \
    -ldflags="-s -w -X github.com/kubesweep/kubesweep/cleanup/cli.version=$VERSION" "./examples/$PROGRAM"

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /program /program
USER 65532:65532
ENTRYPOINT ["/program"]
