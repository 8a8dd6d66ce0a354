# Rendered from the chart with its default values by `npm run generate`. Do not edit.
---
# Source: volume-warden/templates/validating-webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: volume-warden
  labels:
    app.kubernetes.io/instance: volume-warden
    app.kubernetes.io/name: volume-warden
    app.kubernetes.io/part-of: volume-warden
    volume-warden.io/install: volume-warden
  annotations:
    cert-manager.io/inject-ca-from: volume-warden/volume-warden
    volume-warden.io/drivers: '*'
# cert-manager co-owns every entry, so an upgrade that removes or renames one fails half-applied.
# That is why the entry for new PVs is called update.
webhooks:
  - name: delete.persistentvolumes.volume-warden.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 10
    clientConfig:
      service:
        name: volume-warden
        namespace: volume-warden
        port: 443
        path: /validate/persistentvolumes
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [persistentvolumes]
        operations: [DELETE]
        scope: Cluster
    failurePolicy: Ignore
    matchConditions:
      # A Retain PV with no finalizer may be about to get one.
      - name: managed
        expression: |-
          !(request.userInfo.username in ['system:serviceaccount:volume-warden:volume-warden', 'system:serviceaccount:volume-warden:volume-warden-cleanup'])
          && (has(oldObject.spec.csi) ? oldObject.metadata.?annotations[?'pv.kubernetes.io/provisioned-by'].orValue('') == oldObject.spec.csi.driver
            : (oldObject.metadata.?annotations[?'pv.kubernetes.io/provisioned-by'].orValue('') != '' && oldObject.metadata.?annotations[?'pv.kubernetes.io/migrated-to'].orValue({"kubernetes.io/aws-ebs":"ebs.csi.aws.com","kubernetes.io/azure-disk":"disk.csi.azure.com","kubernetes.io/azure-file":"file.csi.azure.com","kubernetes.io/cinder":"cinder.csi.openstack.org","kubernetes.io/gce-pd":"pd.csi.storage.gke.io","kubernetes.io/portworx-volume":"pxd.portworx.com","kubernetes.io/vsphere-volume":"csi.vsphere.vmware.com"}
              [?oldObject.metadata.?annotations[?'pv.kubernetes.io/provisioned-by'].orValue('')].orValue('')) != ''))
          && oldObject.metadata.?annotations[?'volume-warden.io/clone-of'].orValue('') == ''
          && ((oldObject.spec.persistentVolumeReclaimPolicy == 'Retain' && !has(oldObject.metadata.deletionTimestamp))
            || oldObject.metadata.?finalizers.orValue([]).exists(key, key == 'pv-reaper.lhns.de/reclaim-on-delete'
              || key == oldObject.metadata.?annotations[?'volume-warden.io/finalizer'].orValue('')))
  # A new PV that is not ours may still point at storage that we are about to destroy.
  - name: update.persistentvolumes.volume-warden.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    clientConfig:
      service:
        name: volume-warden
        namespace: volume-warden
        port: 443
        path: /validate/persistentvolumes
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [persistentvolumes]
        operations: [CREATE]
        scope: Cluster
    failurePolicy: Fail
    matchConditions:
      - name: not-ours
        expression: |-
          !(request.userInfo.username in ['system:serviceaccount:volume-warden:volume-warden', 'system:serviceaccount:volume-warden:volume-warden-cleanup'])
          && !(object.metadata.?annotations.orValue({}).exists(key, key in ['volume-warden.io/parked', 'volume-warden.io/clone-of']))
          && !((has(object.spec.csi) ? object.metadata.?annotations[?'pv.kubernetes.io/provisioned-by'].orValue('') == object.spec.csi.driver
            : (object.metadata.?annotations[?'pv.kubernetes.io/provisioned-by'].orValue('') != '' && object.metadata.?annotations[?'pv.kubernetes.io/migrated-to'].orValue({"kubernetes.io/aws-ebs":"ebs.csi.aws.com","kubernetes.io/azure-disk":"disk.csi.azure.com","kubernetes.io/azure-file":"file.csi.azure.com","kubernetes.io/cinder":"cinder.csi.openstack.org","kubernetes.io/gce-pd":"pd.csi.storage.gke.io","kubernetes.io/portworx-volume":"pxd.portworx.com","kubernetes.io/vsphere-volume":"csi.vsphere.vmware.com"}
              [?object.metadata.?annotations[?'pv.kubernetes.io/provisioned-by'].orValue('')].orValue('')) != ''))
          && object.metadata.?annotations[?'volume-warden.io/clone-of'].orValue('') == '')
          && !(object.metadata.?annotations[?'pv.kubernetes.io/provisioned-by'].orValue('') != ''
          && !(has(object.spec.csi)
            || has(object.spec.awsElasticBlockStore)
            || has(object.spec.azureDisk)
            || has(object.spec.azureFile)
            || has(object.spec.cinder)
            || has(object.spec.gcePersistentDisk)
            || has(object.spec.portworxVolume)
            || has(object.spec.vsphereVolume))
          && (object.spec.?csi.?volumeAttributes[?'storage.kubernetes.io/csiProvisionerIdentity'].hasValue()
            || (object.spec.?claimRef.?uid.orValue('') != '' && object.metadata.name.endsWith('-' + object.spec.claimRef.uid))
            || request.userInfo.username.startsWith('system:serviceaccount:')))
  # Other provisioners do not wait for us.
  - name: provisioned.persistentvolumes.volume-warden.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    clientConfig:
      service:
        name: volume-warden
        namespace: volume-warden
        port: 443
        path: /validate/persistentvolumes
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [persistentvolumes]
        operations: [CREATE]
        scope: Cluster
    failurePolicy: Ignore
    matchConditions:
      - name: from-another-provisioner
        expression: |-
          object.metadata.?annotations[?'pv.kubernetes.io/provisioned-by'].orValue('') != ''
          && !(has(object.spec.csi)
            || has(object.spec.awsElasticBlockStore)
            || has(object.spec.azureDisk)
            || has(object.spec.azureFile)
            || has(object.spec.cinder)
            || has(object.spec.gcePersistentDisk)
            || has(object.spec.portworxVolume)
            || has(object.spec.vsphereVolume))
          && (object.spec.?csi.?volumeAttributes[?'storage.kubernetes.io/csiProvisionerIdentity'].hasValue()
            || (object.spec.?claimRef.?uid.orValue('') != '' && object.metadata.name.endsWith('-' + object.spec.claimRef.uid))
            || request.userInfo.username.startsWith('system:serviceaccount:'))
          && !(request.userInfo.username in ['system:serviceaccount:volume-warden:volume-warden', 'system:serviceaccount:volume-warden:volume-warden-cleanup'])
          && !(object.metadata.?annotations.orValue({}).exists(key, key in ['volume-warden.io/parked', 'volume-warden.io/clone-of']))
          && !((has(object.spec.csi) ? object.metadata.?annotations[?'pv.kubernetes.io/provisioned-by'].orValue('') == object.spec.csi.driver
            : (object.metadata.?annotations[?'pv.kubernetes.io/provisioned-by'].orValue('') != '' && object.metadata.?annotations[?'pv.kubernetes.io/migrated-to'].orValue({"kubernetes.io/aws-ebs":"ebs.csi.aws.com","kubernetes.io/azure-disk":"disk.csi.azure.com","kubernetes.io/azure-file":"file.csi.azure.com","kubernetes.io/cinder":"cinder.csi.openstack.org","kubernetes.io/gce-pd":"pd.csi.storage.gke.io","kubernetes.io/portworx-volume":"pxd.portworx.com","kubernetes.io/vsphere-volume":"csi.vsphere.vmware.com"}
              [?object.metadata.?annotations[?'pv.kubernetes.io/provisioned-by'].orValue('')].orValue('')) != ''))
          && object.metadata.?annotations[?'volume-warden.io/clone-of'].orValue('') == '')
  - name: kept.volumes.volume-warden.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 10
    clientConfig:
      service:
        name: volume-warden
        namespace: volume-warden
        port: 443
        path: /validate/volumes
    rules:
      - apiGroups: ["storage.ironcore.dev"]
        apiVersions: [v1alpha1]
        resources: [volumes]
        operations: [DELETE]
        scope: Namespaced
    failurePolicy: Fail
    matchConditions:
      - name: held-or-collected
        expression: |-
          !has(oldObject.metadata.deletionTimestamp)
          && (oldObject.metadata.?annotations[?'volume-warden.io/hold'].hasValue()
            || (request.userInfo.username.matches(r'^system:serviceaccount:kube-system:generic-garbage-collector$|^system:kube-controller-manager$|ironcore-controller-manager$')
              && oldObject.metadata.?annotations[?'common.ironcore.dev/ephemeral-managed-by'].orValue('') == 'ephemeral-manager'
              && oldObject.?metadata.?labels[?'volume-warden.io/reclaim-policy'].orValue('').trim().lowerAscii() != 'delete'))
  - name: delete.volumes.volume-warden.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 3
    clientConfig:
      service:
        name: volume-warden
        namespace: volume-warden
        port: 443
        path: /validate/volumes
    rules:
      - apiGroups: ["storage.ironcore.dev"]
        apiVersions: [v1alpha1]
        resources: [volumes]
        operations: [DELETE]
        scope: Namespaced
    failurePolicy: Ignore
    matchConditions:
      - name: ephemeral
        expression: |-
          !(request.userInfo.username in ['system:serviceaccount:volume-warden:volume-warden', 'system:serviceaccount:volume-warden:volume-warden-cleanup'])
          && oldObject.metadata.?annotations[?'common.ironcore.dev/ephemeral-managed-by'].orValue('') == 'ephemeral-manager'
          && !(!has(oldObject.metadata.deletionTimestamp)
          && (oldObject.metadata.?annotations[?'volume-warden.io/hold'].hasValue()
            || (request.userInfo.username.matches(r'^system:serviceaccount:kube-system:generic-garbage-collector$|^system:kube-controller-manager$|ironcore-controller-manager$')
              && oldObject.metadata.?annotations[?'common.ironcore.dev/ephemeral-managed-by'].orValue('') == 'ephemeral-manager'
              && oldObject.?metadata.?labels[?'volume-warden.io/reclaim-policy'].orValue('').trim().lowerAscii() != 'delete')))
  - name: retain-volumes.namespaces.volume-warden.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 10
    clientConfig:
      service:
        name: volume-warden
        namespace: volume-warden
        port: 443
        path: /validate/namespaces
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [DELETE]
        scope: Cluster
    failurePolicy: Fail
    matchConditions:
      - name: keeps-volumes
        expression: |-
          !has(oldObject.metadata.deletionTimestamp) && oldObject.metadata.?annotations[?'records.volume-warden.io/keeps-volumes'].hasValue()
  - name: delete.namespaces.volume-warden.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 3
    clientConfig:
      service:
        name: volume-warden
        namespace: volume-warden
        port: 443
        path: /validate/namespaces
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [DELETE]
        scope: Cluster
    failurePolicy: Ignore
    matchConditions:
      - name: not-known-to-keep-volumes
        expression: |-
          !has(oldObject.metadata.deletionTimestamp) && !oldObject.metadata.?annotations[?'records.volume-warden.io/keeps-volumes'].hasValue()
