# Removes expired cache files. To remove old jobs too, add: --older-than, 90d
apiVersion: batch/v1
kind: CronJob
metadata:
  name: gc
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        metadata:
          labels: {app: gc}
        spec:
          restartPolicy: OnFailure
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: gc
              image: verbfleet
              args: [gc]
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
