apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
spec:
  scaleTargetRef: {name: worker}
  # Never none: it is a worker that sends again what the broker has lost.
  minReplicaCount: 1
  maxReplicaCount: 20
  pollingInterval: 10
  triggers:
    - type: redis
      metadata:
        address: broker.verbfleet.svc:6379
        databaseIndex: "0"
        # Celery's list of the lowest priority, which holds a message for each queued job.
        listName: "verbfleet\x06\x169"
        # A worker for every ten waiting jobs.
        listLength: "10"
      authenticationRef: {name: broker}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: broker
spec:
  secretTargetRef:
    - {parameter: password, name: verbfleet-redis, key: broker-password}
