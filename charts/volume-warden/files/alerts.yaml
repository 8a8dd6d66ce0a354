groups:
  - name: volume-warden
    rules:
      - alert: VolumeWardenDown
        expr: absent(volume_warden_leader)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of volume-warden answers, so new volumes wait.
          description: Run volume-warden doctor.
      - alert: VolumeWardenHasNoSweeper
        expr: max by (job) (volume_warden_leader) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No replica holds the Lease, so deleted PVs wait.
          description: Run volume-warden doctor.
      - alert: VolumeWardenWatchBroken
        expr: volume_warden_watch_up == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The watch on {{ $labels.resource }} is broken.'
          description: The pod's log has the error.
      - alert: VolumeWardenStepsFailing
        expr: volume_warden_failing_objects > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The sweeper cannot make progress on some objects.
          description: Run volume-warden doctor.
      - alert: VolumeWardenReclaimStuck
        # It counts from the end of the delay. The other waits were asked for, or end by themselves.
        expr: |
          volume_warden_oldest_wait_seconds{
            reason!~"ReclaimDelayed|InTrash|Held|SnapshotsRemain|StorageWanted|SharerWaits|Reclaiming|GuardsStorage"
          } > 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'A reclaim is over an hour late: {{ $labels.reason }}.'
          description: Run volume-warden list, then volume-warden explain.
      - alert: VolumeWardenPinsLinger
        expr: volume_warden_oldest_pinned_seconds > 7 * 86400
        # A restore pins an old tombstone for a moment.
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: 'A volume that is pinned as {{ $labels.reason }} is over a week old, and stays until someone decides.'
          description: >-
            volume-warden list shows them, each with the command that destroys its disk. Or run restore NAME
            to use one, or abandon NAME to leave it to someone else.
      - alert: VolumeWardenMassDeletion
        # Ten PVs, or three that are a fifth of all. The counters see what has left between two scrapes.
        # The end of a delay is no news, so only reclaims that had none count.
        expr: |
          max by (job) (volume_warden_recently_deleted_volumes) >= 10
          or (
            max by (job) (volume_warden_recently_deleted_volumes) >= 3
            and max by (job) (volume_warden_recently_deleted_volumes) * 5 >= sum by (job) (volume_warden_volumes)
          )
          or sum by (job) (increase(volume_warden_reclaims_total{result="Trashed"}[10m])) >= 10
          or sum by (job) (increase(volume_warden_undelayed_reclaims_total[10m])) >= 10
        labels: { severity: critical }
        annotations:
          summary: '{{ $value | printf "%.0f" }} volumes were deleted or destroyed within ten minutes.'
          description: >-
            volume-warden doctor says how much is about to go, and when.
            If it was a mistake, run volume-warden undelete --all --since 1h.
      - alert: VolumeWardenAdmissionErrors
        # One is enough. The series appears with its first error, which increase() does not see.
        expr: |
          sum by (job, route) (
            increase(volume_warden_admission_duration_seconds_count{result="error"}[15m]) > 0
            or (
              volume_warden_admission_duration_seconds_count{result="error"} > 0
              unless last_over_time(volume_warden_admission_duration_seconds_count{result="error"}[1h] offset 15m)
            )
          )
        labels: { severity: warning }
        annotations:
          summary: 'A review on {{ $labels.route }} got no verdict, so its request may have been let in unchecked.'
          description: The pods' logs have the error. Run volume-warden doctor.
      - alert: VolumeWardenCertificateExpiring
        expr: volume_warden_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 1h
        labels: { severity: critical }
        annotations:
          summary: The webhook's certificate expires within a week, and then no volume can be created.
          description: Run volume-warden doctor.
