version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  ignore:
    - grpc  # Its names are gRPC's to choose.
