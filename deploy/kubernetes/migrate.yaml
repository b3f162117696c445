apiVersion: batch/v1
kind: Job
metadata:
  name: onnxgate-migrate
spec:
  backoffLimit: 10
  ttlSecondsAfterFinished: 60 # a Job cannot be changed, so it must be gone by the next upgrade
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: migrate
          image: onnxgate
          args: [migrate]
          envFrom:
            - configMapRef: {name: onnxgate}
            - secretRef: {name: onnxgate}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {sizeLimit: 64Mi}}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
