# Queues and results. It never evicts, and keeps its queues across a restart.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: broker
spec:
  serviceName: broker
  selector:
    matchLabels: {app: broker}
  template:
    metadata:
      labels: {app: broker}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.4-alpine
          args: [redis-server, --requirepass, $(REDISCLI_AUTH), --appendonly, "yes", --maxmemory-policy, noeviction]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: verbfleet-redis, key: broker-password}
          ports:
            - {containerPort: 6379}
          readinessProbe:
            exec:
              command: [sh, -c, redis-cli ping | grep -q PONG]
          resources: {requests: {cpu: 100m, memory: 1Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: broker
spec:
  selector: {app: broker}
  ports:
    - {port: 6379}
---
# Cached steps. Losing them costs only time.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.4-alpine
          args: [redis-server, --requirepass, $(REDISCLI_AUTH), --save, "", --maxmemory, 1gb,
                 --maxmemory-policy, volatile-lru]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: verbfleet-redis, key: cache-password}
          ports:
            - {containerPort: 6379}
          readinessProbe:
            exec:
              command: [sh, -c, redis-cli ping | grep -q PONG]
          resources: {requests: {cpu: 100m, memory: 1280Mi}, limits: {memory: 1536Mi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: cache
spec:
  selector: {app: cache}
  ports:
    - {port: 6379}
