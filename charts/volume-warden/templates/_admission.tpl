{{/*
CEL, shared by the webhook configurations and the admission policies. "pv" is `object` or `oldObject`.
test/e2e/policy.test.ts checks it against the TypeScript rules.
*/}}

{{/* Takes pv and key. The annotation's value, or ''. */}}
{{- define "warden.cel.annotation" -}}
{{ .pv }}.metadata.?annotations[?'{{ .key }}'].orValue('')
{{- end }}

{{/* Takes pv. The CSI driver that serves an in-tree PV, or ''. A new one does not have migrated-to yet. */}}
{{- define "warden.cel.migratedDriver" -}}
{{- $plugins := dict "kubernetes.io/aws-ebs" "ebs.csi.aws.com" "kubernetes.io/azure-disk" "disk.csi.azure.com"
  "kubernetes.io/azure-file" "file.csi.azure.com" "kubernetes.io/cinder" "cinder.csi.openstack.org"
  "kubernetes.io/gce-pd" "pd.csi.storage.gke.io" "kubernetes.io/portworx-volume" "pxd.portworx.com"
  "kubernetes.io/vsphere-volume" "csi.vsphere.vmware.com" -}}
{{ .pv }}.metadata.?annotations[?'pv.kubernetes.io/migrated-to'].orValue({{ toJson $plugins }}
    [?{{ include "warden.cel.annotation" (dict "pv" .pv "key" "pv.kubernetes.io/provisioned-by") }}].orValue(''))
{{- end }}

{{/* Takes root and pv. Its volume source is served by one of our drivers or provisioners, whoever made it. */}}
{{- define "warden.cel.ourSource" -}}
{{- $drivers := include "warden.drivers" .root | splitList "," | compact -}}
{{- $inTree := dict "awsElasticBlockStore" "ebs.csi.aws.com" "azureDisk" "disk.csi.azure.com"
  "azureFile" "file.csi.azure.com" "cinder" "cinder.csi.openstack.org" "gcePersistentDisk" "pd.csi.storage.gke.io"
  "portworxVolume" "pxd.portworx.com" "vsphereVolume" "csi.vsphere.vmware.com" -}}
(has({{ .pv }}.spec.csi){{ if $drivers }} && {{ .pv }}.spec.csi.driver in {{ toJson $drivers }}{{ end }}
  {{- range $field, $driver := $inTree }}
  {{- if or (not $drivers) (has $driver $drivers) }}
  || has({{ $.pv }}.spec.{{ $field }})
  {{- end }}
  {{- end }}
  {{- range $key := list "pv.kubernetes.io/provisioned-by" "records.volume-warden.io/provisioned-by" }}
  {{- with $.root.Values.provisioners }}
  || {{ include "warden.cel.annotation" (dict "pv" $.pv "key" $key) }} in {{ toJson . }}
  {{- end }}
  {{- end }})
{{- end }}

{{/* Takes root and pv. It is ours to guard. An install for all drivers guards every PV. */}}
{{- define "warden.cel.ourDriver" -}}
{{ if include "warden.drivers" .root }}{{ include "warden.cel.ourSource" . }}{{ else }}true{{ end }}
{{- end }}

{{/* Takes root and pv. It says that one of our provisioners made it, and it is no clone. */}}
{{- define "warden.cel.inScope" -}}
{{- $provisioner := include "warden.cel.annotation" (dict "pv" .pv "key" "pv.kubernetes.io/provisioned-by") -}}
(has({{ .pv }}.spec.csi) ? {{ $provisioner }} == {{ .pv }}.spec.csi.driver
  : ({{ $provisioner }} != '' && {{ include "warden.cel.migratedDriver" . }} != '')
  {{- with .root.Values.provisioners }}
  || {{ $provisioner }} in {{ toJson . }}
  {{- end }})
&& {{ include "warden.cel.annotation" (dict "pv" .pv "key" "volume-warden.io/clone-of") }} == ''
{{- if include "warden.drivers" .root }}
&& {{ include "warden.cel.ourDriver" . }}
{{- end }}
{{- end }}

{{/* Takes pv. Switched or not. */}}
{{- define "warden.cel.isTwin" -}}
{{ .pv }}.metadata.?annotations.orValue({}).exists(key, key in ['volume-warden.io/parked', 'volume-warden.io/clone-of'])
{{- end }}

{{/* Takes root and pv. A twin as we create it, which can destroy nothing. */}}
{{- define "warden.cel.isNewTwin" -}}
{{- $annotations := printf "%s.metadata.?annotations" .pv -}}
{{ $annotations }}[?'records.volume-warden.io/twin-of'].hasValue() && {{ $annotations }}[?'volume-warden.io/parked'].hasValue()
&& !{{ $annotations }}[?'pv.kubernetes.io/provisioned-by'].hasValue() && !{{ $annotations }}[?'records.volume-warden.io/spent'].hasValue()
&& {{ .pv }}.metadata.name.startsWith('{{ .root.Values.clonePrefix }}')
&& {{ .pv }}.spec.persistentVolumeReclaimPolicy == 'Retain' && {{ .pv }}.spec.?claimRef.?uid.orValue('') != ''
&& {{ include "warden.cel.ourSource" . }}
{{- end }}

{{/* Takes root and pv. */}}
{{- define "warden.cel.hasFinalizer" -}}
{{ .pv }}.metadata.?finalizers.orValue([]).exists(key, key == '{{ .root.Values.finalizer }}'
  || key == {{ include "warden.cel.annotation" (dict "pv" .pv "key" "volume-warden.io/finalizer") }})
{{- end }}

{{- define "warden.cel.policyChanged" -}}
object.spec.persistentVolumeReclaimPolicy != oldObject.spec.persistentVolumeReclaimPolicy
{{- end }}

{{/* The server's account, or the uninstall hook's. */}}
{{- define "warden.cel.us" -}}
{{- $prefix := printf "system:serviceaccount:%s:" .Release.Namespace -}}
request.userInfo.username in ['{{ $prefix }}{{ include "warden.serviceAccount" . }}', '{{ $prefix }}{{ include "warden.cleanupAccount" . }}']
{{- end }}

{{- define "warden.cel.notUs" -}}
!({{ include "warden.cel.us" . }})
{{- end }}
