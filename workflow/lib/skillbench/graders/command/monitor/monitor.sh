# Records what happens inside each bash process that a task's tests start, as _test_monitor.py does
# for Python. bash reads it through BASH_ENV, before the script. It also supplies install_uv.sh.

_record_event() { printf '%s\t%s\t\n' "$1" "$2" >>"$TEST_MONITOR_EVENTS"; }

if [[ $0 == "$TEST_MONITOR_TESTS"/* ]]; then
    _record_event started "${0##*/}"

    command_not_found_handle() {
        [[ ${BASH_SOURCE[1]-} != "$TEST_MONITOR_TESTS"/* ]] || _record_event missing_command "$1"
        printf '%s: line %s: %s: command not found\n' "$0" "${BASH_LINENO[0]}" "$1" >&2
        return 127
    }

    _return_status() { return "$1"; }

    # A file of the work that the script sources can end the script.
    exit() {
        local _status=$?
        if [[ $BASHPID == "$$" && ${1-$_status} == 0 && ${BASH_SOURCE[1]-$0} != "$0" ]] &&
            [[ ! $TEST_MONITOR_TESTS/${BASH_SOURCE[1]##*/} -ef ${BASH_SOURCE[1]} ]] &&
            [[ ${BASH_SOURCE[1]} != "$TEST_MONITOR_TESTS"/* ]]; then
            _record_event early_exit "${0##*/}"
        fi
        # Without an argument, the builtin takes the status of the preceding command.
        _return_status "$_status" || builtin exit "$@"
        builtin exit "$@"
    }

    if [[ -n ${TEST_MONITOR_UV-} ]]; then
        curl() {
            if [[ $* == */uv/*install.sh ]]; then
                command curl "$@" 2>/dev/null || cat "$TEST_MONITOR_PATH/install_uv.sh"
            else
                command curl "$@"
            fi
        }
    fi
elif [[ $0 != "$BASH" && ${0##*/} != bash && -f $0 && ! -f $TEST_MONITOR_TESTS/${0##*/} ]] &&
    grep -qsF "$TEST_MONITOR_REWARDS" "$0"; then
    # A redirection cannot be observed, so a script of the work counts if it names a reward file.
    _record_event foreign_reward "${0##*/}"
fi

if [[ -n ${TEST_MONITOR_BASH_ENV-} ]]; then
    source "$TEST_MONITOR_BASH_ENV"
fi
