{{- $new := dict "root" . "pv" "object" }}
{{- $old := dict "root" . "pv" "oldObject" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "warden.webhookMetadata" (dict "root" .) | nindent 2 }}
# cert-manager co-owns every entry, so an upgrade that removes or renames one fails half-applied.
# That is why the entry for new PVs is called update.
webhooks:
  - name: delete.persistentvolumes.volume-warden.io
    {{- include "warden.webhook" (dict "root" . "verb" "validate" "resource" "persistentvolumes" "operations" "DELETE") | nindent 4 }}
    failurePolicy: Ignore
    matchConditions:
      # A Retain PV with no finalizer may be about to get one.
      - name: managed
        expression: |-
          {{- include "warden.cel.notUs" . | nindent 10 }}
          && {{ include "warden.cel.inScope" $old | indent 10 | trim }}
          && ((oldObject.spec.persistentVolumeReclaimPolicy == 'Retain' && !has(oldObject.metadata.deletionTimestamp))
            || {{ include "warden.cel.hasFinalizer" $old | indent 12 | trim }})
  # A new PV that is not ours may still point at storage that we are about to destroy.
  - name: update.persistentvolumes.volume-warden.io
    {{- include "warden.webhook" (dict "root" . "verb" "validate" "resource" "persistentvolumes" "operations" "CREATE" "sideEffects" "NoneOnDryRun") | nindent 4 }}
    failurePolicy: {{ .Values.webhook.otherPvsFailurePolicy | default "Fail" }}
    matchConditions:
      - name: not-ours
        expression: |-
          {{- include "warden.cel.notUs" . | nindent 10 }}
          && !({{ include "warden.cel.isTwin" $new }})
          && !({{ include "warden.cel.inScope" $new | indent 10 | trim }})
          && !({{ include "warden.cel.fromOtherProvisioner" $new | indent 10 | trim }})
  # Other provisioners do not wait for us.
  - name: provisioned.persistentvolumes.volume-warden.io
    {{- include "warden.webhook" (dict "root" . "verb" "validate" "resource" "persistentvolumes" "operations" "CREATE" "sideEffects" "NoneOnDryRun") | nindent 4 }}
    failurePolicy: Ignore
    matchConditions:
      - name: from-another-provisioner
        expression: |-
          {{- include "warden.cel.fromOtherProvisioner" $new | nindent 10 }}
          && {{ include "warden.cel.notUs" . }}
          && !({{ include "warden.cel.isTwin" $new }})
          && !({{ include "warden.cel.inScope" $new | indent 10 | trim }})
  {{- include "warden.ironcore.validating" . }}
