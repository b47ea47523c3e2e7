# lnk on a small base. Its programs are static, so any BASE will do; a sandbox's commands are those that BASE has.
# It needs no flag or privilege: lnk uses its Landlock back end. With the two flags in docs/ci.md it uses
# the container back end, which has none of the gaps that `lnk doctor` lists, and runs images.
ARG BUILDER=docker.io/library/golang:1.26-bookworm
ARG BASE=docker.io/library/debian:bookworm-slim

FROM ${BUILDER} AS build
WORKDIR /tmp/lnk
COPY . .
ARG VERSION=
# Any uid may write the two folders, so that --user works.
RUN make build BIN=/out/usr/bin LINK_FLAGS='-s -w' VERSION="${VERSION}" \
 && install -D -m 644 LICENSE /out/usr/share/doc/lnk/LICENSE \
 && deploy/notices.sh > /out/usr/share/doc/lnk/THIRD-PARTY \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ca-certificates.crt \
 && install -d -m 1777 /out/home/lnk /out/workspace

FROM ${BASE}
COPY --from=build /out/ /
USER 65532:65532
ENV HOME=/home/lnk
WORKDIR /workspace
ENTRYPOINT ["/usr/bin/lnk"]
CMD ["--help"]
