# Needs KEDA, a PostgreSQL, an S3 bucket and the Secrets that docs/operating/deploying.md makes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: verbfleet
resources:
  - redis.yaml
  - migrate.yaml
  - worker.yaml
  - scaling.yaml
  - api.yaml
  - flower.yaml
  - gc.yaml
images:
  - name: verbfleet
    newName: registry.example.com/verbfleet
    newTag: 0.2.0
