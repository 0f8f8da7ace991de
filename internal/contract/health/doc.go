// Package health is the one judgement of a cluster's health. It does no I/O: a caller
// gathers what it can see, and this package says what that means.
//
// There are three callers.
//
//   - The command line asks the agents, fills a [View] and calls [Judge]. The [Status] that it
//     gets has every finding, the gravest first, each with a cause and a next step.
//   - The operator reads the reports that the agents have stored, fills a [Pass] and calls
//     [Assess]. The [Assessment] has the phase and the conditions of the resource. A condition
//     gives the first finding of the checks that affect it.
//   - A rollout asks [Leader] and [PodMember.AtWork] before it disturbs a member.
//
// Judge and Assess turn their input into the same facts, and run the same table of checks
// on them. Start reading at checks.go.
//
// To add a check, write a function like commitsWait and give it a row in that table. Its
// reason is a constant in reasons.go, with an entry in advice_reasons.go. The tests fail
// until the reason has advice and the check has a case in checks_test.go.
package health
