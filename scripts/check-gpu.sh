#!/usr/bin/env bash
# Checks a GPU machine in under ten minutes: agreement with the CPU, quickstart to its scores, and speed beside PyTorch.
#
#   scripts/check-gpu.sh BINARY [DEVICE]      DEVICE is cuda (the default) or cpu
#
# It needs a Python 3.11 or newer with PyTorch and NumPy, and neither cargo nor a network.
# Each part has its own time limit and log. One that fails does not stop the others, but makes the exit status 1.
#
# Settings, from the environment:
#   OUT         the folder for the logs, tables and figures (default: a new one under runs/)
#   PYTHON      python3
#   BUDGET      seconds in all (default: 580); the parts' limits grow with it
#   PAPER       flow-cars3d
#   QUICKSTART  quickstart
#   BATCH       128
#   SPEED       more flags for benches.speed (default: leave torch.compile out, which alone would use up the time)
set -euo pipefail

if (($# < 1 || $# > 2)) || [[ ! -x $1 ]]; then
    echo "usage: $0 BINARY [DEVICE], where BINARY is a built factorflow" >&2
    exit 2
fi
binary=$(realpath "$1")
device=${2:-cuda}
python=${PYTHON:-python3}
budget=${BUDGET:-580}
paper=${PAPER:-flow-cars3d}
quickstart=${QUICKSTART:-quickstart}
read -ra speed_flags <<<"${SPEED:---variants eager channels-last}"
out=$(realpath -m "${OUT:-runs/check-gpu-$(date +%Y%m%d-%H%M%S)}")
mkdir -p "$out"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export FACTORFLOW_CACHE=$scratch/cache
PYTHONPATH=$(dirname "$(dirname "$(realpath "$0")")")${PYTHONPATH:+:$PYTHONPATH}
export PYTHONPATH

failed=0

# part NAME PERCENT COMMAND...: runs the command for at most that share of the budget, or what is left of it.
part() {
    local name=$1 limit=$((budget * $2 / 100)) start=$SECONDS status=0 verdict=passed
    shift 2
    limit=$((limit < budget - start ? limit : budget - start))
    if ((limit < 1)); then
        verdict="FAILED: no time was left"
    else
        timeout --kill-after=5 "$limit" "$@" >"$out/$name.txt" 2>"$out/$name.log" </dev/null || status=$?
        case $status in
            0) ;;
            124) verdict="FAILED: over its $limit s" ;;
            *) verdict="FAILED with status $status: $(tail -n 1 "$out/$name.log")" ;;
        esac
    fi
    [[ $verdict == passed ]] || failed=1
    printf '%-20s %4d s  %s\n' "$name" $((SECONDS - start)) "$verdict" | tee -a "$out/summary.txt"
}

if [[ $device == cuda ]]; then
    part driver 2 nvidia-smi
fi

part check-smoke 10 "$binary" check smoke --device "$device"
part check-quickstart 10 "$binary" check "$quickstart" --device "$device"
part check-paper 20 "$binary" check "$paper" --count 2 --device "$device"
if [[ $device != cpu ]]; then
    part check-bf16 10 "$binary" check "$quickstart" --set train.precision=bf16 --device "$device"
fi

part quickstart 30 "$binary" train "$quickstart" --out "$scratch/run" --device "$device"
for kept in scores.json log.jsonl figures; do
    if [[ -e $scratch/run/$kept ]]; then
        cp -r "$scratch/run/$kept" "$out/"
    fi
done

# Each row is a part, so that a slow one does not lose the others' tables.
for row in paper quickstart first-stage sample encode; do
    part "speed-$row" 25 "$python" -m benches.speed --binary "$binary" --device "$device" --rows "$row" --rounds 2 \
        --batch "${BATCH:-128}" --paper "$paper" --quickstart "$quickstart" "${speed_flags[@]}"
done

echo
find "$out" -maxdepth 1 \( -name quickstart.txt -o -name 'speed-*.txt' \) -print0 | sort -z | xargs -0r cat
echo "logs: $out"
exit "$failed"
