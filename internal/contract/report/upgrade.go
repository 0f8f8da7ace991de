package report

import (
	"strings"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// CannotUpgrade says that the programs which a member is given for an upgrade are of no use.
const CannotUpgrade NoticeReason = "CannotUpgrade"

// ScalingWaits says that spec.instances was changed during an online upgrade.
const ScalingWaits NoticeReason = "ScalingWaits"

// Upgrade is the record's account of the last major upgrade.
type Upgrade struct {
	Order    ha.UpgradeOrder `json:"order"`
	Stage    ha.UpgradeStage `json:"stage"`
	Attempts int             `json:"attempts"`
	Failure  string          `json:"failure,omitempty"`

	// The rest is about an online upgrade, and is as in ha.Upgrade and ha.Aside.
	Setback   string   `json:"setback,omitempty"`
	TakenBack bool     `json:"takenBack,omitempty"`
	Aside     []string `json:"aside,omitempty"`
	Published bool     `json:"published,omitempty"`
	// Ready says that the side which does not serve could, and Doing what is being done or waited
	// for. Only the leader tells these.
	Ready bool   `json:"ready,omitempty"`
	Doing string `json:"doing,omitempty"`
}

// HasSides reports whether members are aside, or objects of an online upgrade are yet to be removed.
func (u Upgrade) HasSides() bool { return len(u.Aside) > 0 || u.Published }

// Served reports whether the cluster has served on the new version, after which there is no way back.
func (u Upgrade) Served() bool { return u.Stage == ha.UpgradeServing || u.Stage == ha.UpgradeDone }

// UnderWay reports whether the members need the programs of both versions.
func (u Upgrade) UnderWay() bool {
	return u.Stage == ha.UpgradeConverting || u.Stage == ha.UpgradeOnTrial || u.HasSides()
}

// UpgradeCheck is what has been found out about a major upgrade before it begins.
type UpgradeCheck struct {
	// Order is the ID of the one that asked for the check.
	Order string `json:"order,omitempty"`
	// Obstacles keep the upgrade from beginning, and Warnings do not.
	Obstacles []string `json:"obstacles,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
	// NotOnline says why the upgrade cannot be an online one.
	NotOnline []string `json:"notOnline,omitempty"`
	// PauseSeconds is how long writes are expected to pause, if the upgrade was rehearsed.
	PauseSeconds float64 `json:"pauseSeconds,omitempty"`
}

// Passed reports whether nothing is in the upgrade's way.
func (c UpgradeCheck) Passed() bool { return len(c.Obstacles) == 0 }

// Summary joins the obstacles.
func (c UpgradeCheck) Summary() string { return strings.Join(c.Obstacles, "; ") }
