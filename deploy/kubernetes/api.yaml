apiVersion: apps/v1
kind: Deployment
metadata:
  name: onnxgate-api
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: onnxgate, app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: onnxgate, app.kubernetes.io/component: api}
    spec:
      terminationGracePeriodSeconds: 40 # the preStop pause, and ONNXGATE_DRAIN_SECONDS
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The API refuses to listen beyond loopback until the database is migrated and has a token.
        - name: await-token
          image: onnxgate
          command:
            - sh
            - -c
            - until onnxgate token list --json | grep -q '"role"'; do echo "No token yet"; sleep 3; done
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
      containers:
        - name: api
          image: onnxgate
          args: [api, --host, 0.0.0.0, --port, "8420"]
          env:
            - {name: ONNXGATE_SIGNING_KEY_FILE, value: /keys/signing-key.pem}
          envFrom:
            - configMapRef: {name: onnxgate}
            - secretRef: {name: onnxgate}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: keys, mountPath: /keys, readOnly: true} # no worker mounts it
          ports:
            - {name: http, containerPort: 8420}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          lifecycle:
            preStop: # lets the Service stop sending requests first
              exec: {command: [sleep, "5"]}
      volumes:
        - {name: data, emptyDir: {sizeLimit: 50Gi}}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
        - {name: keys, secret: {secretName: onnxgate-signing-key, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: onnxgate
spec:
  selector: {app.kubernetes.io/name: onnxgate, app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 8420, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: onnxgate-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: onnxgate, app.kubernetes.io/component: api}
