# scaling.yaml sets the number of replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: verbfleet
          args: [worker, --concurrency, "1"]
          envFrom:
            - secretRef: {name: verbfleet-settings}
          env:
            - {name: VERBFLEET_HOME, value: /tmp/verbfleet}
            - {name: VERBFLEET_SIGNING_KEY, value: /run/secrets/verbfleet/signing-key.pem}
          # The limit leaves room for one sandbox at VERBFLEET_SANDBOX_MEMORY_BYTES (4 GiB).
          resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 6Gi}}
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
