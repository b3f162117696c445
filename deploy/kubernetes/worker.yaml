apiVersion: apps/v1
kind: Deployment
metadata:
  name: onnxgate-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: onnxgate, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: onnxgate, app.kubernetes.io/component: worker}
    spec:
      terminationGracePeriodSeconds: 35 # more than ONNXGATE_DRAIN_SECONDS
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: onnxgate
          args: [worker]
          envFrom:
            - configMapRef: {name: onnxgate}
            - secretRef: {name: onnxgate}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
          livenessProbe:
            exec:
              command: [sh, -c, 'test -n "$(find /data/worker.alive -mmin -2)"']
            initialDelaySeconds: 60
            periodSeconds: 30
            timeoutSeconds: 5
      volumes:
        - {name: data, emptyDir: {sizeLimit: 80Gi}}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
