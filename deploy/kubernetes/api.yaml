apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 2
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: api
          image: verbfleet
          args: [serve, --host, 0.0.0.0, --port, "8000"]
          envFrom:
            - secretRef: {name: verbfleet-settings}
          env:
            - {name: VERBFLEET_HOME, value: /tmp/verbfleet}
            - {name: VERBFLEET_SIGNING_KEY, value: /run/secrets/verbfleet/signing-key.pem}
          ports:
            - {containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: 8000}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: 8000}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 8000}
            timeoutSeconds: 8
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: signing-key, mountPath: /run/secrets/verbfleet, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: signing-key
          secret: {secretName: verbfleet-signing-key, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: {app: api}
  ports:
    - {port: 8000}
