# From the top of the checkout:
#   docker build -f deploy/Dockerfile -t millrace:0.2.0 .
#   docker build -f deploy/Dockerfile -t millrace:0.2.0-cuda --build-arg VARIANT=cuda .

FROM mambaorg/micromamba:2.3.3 AS build
USER root
ARG VARIANT=cpu
ARG MILLRACE_REVISION=""
WORKDIR /src
COPY . .
RUN ./dev package --$VARIANT
RUN CONDA_OVERRIDE_CUDA=13.0 micromamba create --yes --prefix /opt/millrace --override-channels \
      --channel file:///src/build/channel --channel conda-forge millrace \
 && rm -rf /opt/millrace/include

FROM debian:12-slim
# The health checks need curl, and TLS the public roots. A new named volume takes the owner of the
# folder that it covers.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates curl \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 65532 --user-group --home-dir /tmp --shell /usr/sbin/nologin millrace \
 && install -d --owner millrace --group millrace /var/lib/millrace /secrets/millrace /secrets/grafana
COPY --from=build /opt/millrace /opt/millrace
ENV PATH=/opt/millrace/bin:/usr/bin:/bin
# CUDA's libraries come with the package, and the driver from the host. GKE mounts it here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 65532:65532
WORKDIR /var/lib/millrace
EXPOSE 7470 7471 7472 7480 7481 7482
CMD ["millrace", "--help"]
