package health

import "cmp"

// importing finds a cluster that takes no writers because its online import lasts.
func importing(f *facts) []Finding {
	if f.leaderReport == nil || f.leaderReport.Import == nil {
		return nil
	}
	progress := f.leaderReport.Import
	if progress.Failure != "" {
		return importFailed(f)
	}
	if !progress.Ready {
		return only(critical(ReasonImporting.Because(cmp.Or(progress.Doing, "subscribing to the source"))))
	}
	message := "the copy has the same data as its source and keeps up; set spec.source.import.cutOver to end the import"
	if progress.Doing != "" {
		message += "; " + progress.Doing
	}
	return only(critical(ReasonWaitingForCutOver.Because(message)))
}

func importFailed(f *facts) []Finding {
	if f.leaderReport == nil || f.leaderReport.Import == nil || f.leaderReport.Import.Failure == "" {
		return nil
	}
	return only(critical(ReasonImportFailed.Because(f.leaderReport.Import.Failure)))
}
