package v1

import (
	"encoding/json"
	"fmt"
)

// Parameters are settings of postgresql.conf by name.
type Parameters map[string]ParameterValue

// ParameterValue is a setting as PostgreSQL reads it.
//
// +kubebuilder:validation:Type=""
// +kubebuilder:pruning:PreserveUnknownFields
type ParameterValue string

// UnmarshalJSON takes numbers and booleans as well as strings, because YAML
// turns an unquoted 200 or off into those before anyone sees it.
func (p *Parameters) UnmarshalJSON(data []byte) error {
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil {
		return fmt.Errorf("parameters must map names to values: %w", err)
	}
	*p = make(Parameters, len(raw))
	for name, value := range raw {
		var text string
		switch value[0] {
		case 'n': // The API server drops a null too.
			continue
		case 't':
			text = "on"
		case 'f':
			text = "off"
		case '"', '{', '[':
			if json.Unmarshal(value, &text) != nil {
				return fmt.Errorf("parameters[%s] must be a string, a number or a boolean; "+
					"write a list as \"a, b\"", name)
			}
		default:
			text = string(value)
		}
		(*p)[name] = ParameterValue(text)
	}
	return nil
}
