package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// noticeLength bounds a notice's message in status.
const noticeLength = 2000

// describeNotices gives the operator's own notices and the members'. The same words
// from several members make one.
func describeNotices(v *view, f *findings) (all []v1.Notice) {
	for _, notice := range f.notices {
		all = append(all, noticeStatus(notice))
	}
	for _, m := range v.all() {
		if m.report == nil || m.report.Term != v.newest.Term {
			continue
		}
		for _, notice := range m.report.Notices {
			entry := noticeStatus(notice)
			at := slices.IndexFunc(all, entry.SaysTheSame)
			if at < 0 {
				at = len(all)
				all = append(all, entry)
			}
			all[at].Members = append(all[at].Members, m.name)
		}
	}
	return all[:min(len(all), listLimit)]
}

func noticeStatus(notice report.Notice) v1.Notice {
	return v1.Notice{Reason: string(notice.Reason), Message: shorten(notice.Message, noticeLength), Warning: notice.Warning}
}

// newsOfNotices gives an event for each notice that has begun.
func newsOfNotices(old, present []v1.Notice) (all []news) {
	for _, notice := range present {
		// One that stalls the cluster is told as that.
		if slices.ContainsFunc(old, notice.SaysTheSame) || keepsInitdbBack(notice) {
			continue
		}
		kind := corev1.EventTypeNormal
		if notice.Warning {
			kind = corev1.EventTypeWarning
		}
		all = append(all, news{kind, health.Reason(notice.Reason).Because(notice.Message)})
	}
	return all
}
