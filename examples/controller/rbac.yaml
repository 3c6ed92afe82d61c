apiVersion: v1
kind: Namespace
metadata:
  name: ctxchain
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pinner
  namespace: ctxchain
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ctxchain-pinner
rules:
  # ctxchain itself needs only get. The others are for the watches that requeue.
  - apiGroups: [""]
    resources: [secrets, serviceaccounts]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch, update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ctxchain-pinner
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ctxchain-pinner
subjects:
  - kind: ServiceAccount
    name: pinner
    namespace: ctxchain
