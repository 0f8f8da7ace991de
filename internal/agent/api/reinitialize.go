package api

import (
	"net/http"

	"github.com/howdah-pg/howdah/internal/contract/operation"
)

// Reinitialize is the body of POST /reinitialize.
type Reinitialize struct {
	// Force interrupts a copy that is under way, and accepts that commits may wait in strict mode.
	Force bool `json:"force,omitempty"`
}

func (h *handlers) reinitialize(r *http.Request) (reply, error) {
	body, err := optionalBody(r)
	if err != nil {
		return reply{}, err
	}
	request := Reinitialize{Force: body.boolean("force")}
	if err := body.err(); err != nil {
		return reply{}, err
	}
	self := h.view().Self
	o := newOperation(operation.Reinitialize{Member: self.Name, Volume: self.Volume, Force: request.Force})
	if err := h.agent.Perform(r.Context(), o); err != nil {
		return reply{}, err
	}
	return done("reinitialize started"), nil
}
