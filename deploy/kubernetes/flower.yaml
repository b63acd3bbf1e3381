apiVersion: apps/v1
kind: Deployment
metadata:
  name: flower
spec:
  selector:
    matchLabels: {app: flower}
  template:
    metadata:
      labels: {app: flower}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: flower
          image: verbfleet
          args: [flower, --host, 0.0.0.0, --port, "5555"]
          env:
            - name: VERBFLEET_BROKER_URL
              valueFrom:
                secretKeyRef: {name: verbfleet-settings, key: VERBFLEET_BROKER_URL}
            - name: VERBFLEET_FLOWER_AUTH
              valueFrom:
                secretKeyRef: {name: verbfleet-flower, key: VERBFLEET_FLOWER_AUTH}
          ports:
            - {containerPort: 5555}
          readinessProbe:
            httpGet: {path: /healthcheck, port: 5555}
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: flower
spec:
  selector: {app: flower}
  ports:
    - {port: 5555}
