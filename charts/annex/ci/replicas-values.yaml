# Two replicas, with no volume and no database.
replicaCount: 2
storage:
  type: cluster
