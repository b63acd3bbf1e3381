apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
spec:
  # A Job cannot be changed, so it makes way for the next release's.
  ttlSecondsAfterFinished: 300
  template:
    metadata:
      labels: {app: migrate}
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: migrate
          image: verbfleet
          args: [migrate]
          envFrom:
            - secretRef: {name: verbfleet-settings}
          env:
            - {name: VERBFLEET_HOME, value: /tmp/verbfleet}
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
