apiVersion: batch/v1
kind: CronJob
metadata:
  name: onnxgate-gc
spec:
  schedule: "0 4 * * 0"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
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
            - name: gc
              image: onnxgate
              args: [gc]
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
