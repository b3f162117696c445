# From the repository's root: docker build -f deploy/Dockerfile -t onnxgate:0.2.0 .
FROM python:3.11-slim AS build
ARG EXTRAS=s3
# Packages that replace onnxruntime, such as "onnxruntime-gpu[cuda,cudnn]" (see docs/workers.md).
ARG ONNXRUNTIME=""
WORKDIR /source
COPY pyproject.toml README.md ./
COPY service service
COPY workers workers
COPY migrations migrations
RUN python -m venv /opt/onnxgate \
    && /opt/onnxgate/bin/pip install --no-cache-dir ".[${EXTRAS}]"
# hadolint ignore=SC2086
RUN if [ -n "${ONNXRUNTIME}" ]; then \
        /opt/onnxgate/bin/pip uninstall --yes onnxruntime \
        && /opt/onnxgate/bin/pip install --no-cache-dir ${ONNXRUNTIME}; \
    fi

FROM python:3.11-slim
COPY --from=build /opt/onnxgate /opt/onnxgate
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --no-create-home onnxgate \
    && install -d -o onnxgate /data /files /keys
ENV PATH=/opt/onnxgate/bin:$PATH \
    ONNXGATE_DATA_DIR=/data \
    ONNXGATE_LOG_FORMAT=json
USER 10001
EXPOSE 8420
ENTRYPOINT ["onnxgate"]
CMD ["serve", "--host", "0.0.0.0"]
