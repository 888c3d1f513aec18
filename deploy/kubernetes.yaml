# One run on a Dask cluster that lasts as long as it does. It needs the Dask operator, the image of
# deploy/Dockerfile, and a ReadWriteMany claim named `study` that holds pipeline.yaml.
#   kubectl apply --filename deploy/kubernetes.yaml
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: wqscale
spec:
  job:
    spec:
      restartPolicy: Never
      volumes: &volumes
        - name: study
          persistentVolumeClaim: {claimName: study}
      containers:
        - name: run
          image: &image wqscale:0.1.0  # with your registry in front
          # The operator sets DASK_SCHEDULER_ADDRESS.
          args: [run, /study/pipeline.yaml, --wait, --cluster, "{address: '$(DASK_SCHEDULER_ADDRESS)', wait: 30min}"]
          volumeMounts: &mounts
            - {name: study, mountPath: /study}
          resources:
            requests: {cpu: "1", memory: 4Gi}
  cluster:
    spec:
      worker:
        replicas: 16
        spec:
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              command: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --no-dashboard]
              volumeMounts: *mounts
              resources:
                requests: {cpu: "1", memory: 2Gi}
                limits: {memory: 2Gi}
      scheduler:
        spec:
          containers:
            - name: scheduler
              image: *image
              command: [dask, scheduler, --no-dashboard]
              ports:
                - {name: tcp-comm, containerPort: 8786}
                - {name: http-dashboard, containerPort: 8787}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
              resources:
                requests: {cpu: "1", memory: 2Gi}
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: wqscale
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
---
# This cluster has no TLS, so only its own pods, and the operator, may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: wqscale
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: wqscale}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: wqscale}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
