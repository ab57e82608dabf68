# Gives the node every NVIDIA GPU. The host needs the NVIDIA Container Toolkit.
#   docker compose -f compose.yaml -f compose.gpu.yaml up --detach --wait
services:
  secrets:
    image: &image millrace:0.2.0-cuda
    build:
      args:
        VARIANT: cuda
  coordinator:
    image: *image
  scorer:
    image: *image
  node:
    image: *image
    # For NCCL's and InfiniBand's pinned memory.
    ulimits:
      memlock: -1
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
