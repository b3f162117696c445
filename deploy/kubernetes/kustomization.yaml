# It needs the Secrets `onnxgate` and `onnxgate-signing-key`: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [migrate.yaml, api.yaml, worker.yaml, gc.yaml]
images:
  - {name: onnxgate, newName: registry.example.com/onnxgate, newTag: 0.2.0}
configMapGenerator:
  - name: onnxgate
    literals:
      - ONNXGATE_STORAGE_URL=s3://models/onnxgate
      - ONNXGATE_PUBLIC_URL=https://onnxgate.example.com
      - ONNXGATE_CACHE_BYTES=20GiB
      - ONNXGATE_DRAIN_SECONDS=25
      - ONNXGATE_JOB_MEMORY_BYTES=6GiB
      - ONNXGATE_JOB_THREADS=2
