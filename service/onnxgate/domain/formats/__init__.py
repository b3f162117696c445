"""Other systems' file formats: protobuf framing, Triton, MLflow and serving layouts."""
