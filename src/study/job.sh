# Slurm runs this for each task of an array. The lines above set `program`, `study`, `flags` and `runs`.
run=${runs[$SLURM_ARRAY_TASK_ID]}
rm -f -- "$study/logs/$run.failed"

# USR1 is Slurm's warning of the time limit. TERM is a cancellation, or a pre-emption that Slurm itself requeues.
signal=
trap 'signal=USR1; kill -USR1 "$job"' USR1
trap 'signal=TERM; kill -TERM "$job"' TERM
"$program" study-job "${flags[@]}" -- "$study" "$run" >>"$study/logs/$run.log" 2>&1 &
job=$!
# A trap ends the wait early, while the run is still saving.
while wait "$job"; status=$?; kill -0 "$job" 2>/dev/null; do :; done

if [ "$status" -ne 0 ] && [ "$signal" = USR1 ]; then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
elif [ "$status" -ne 0 ] && [ "$status" -ne 75 ] && [ -z "$signal" ]; then
    touch -- "$study/logs/$run.failed"
fi
exit "$status"
