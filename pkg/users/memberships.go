package users

// Memberships gives, for each role that a spec declares or implies, the roles of which
// the spec makes it a direct member.
func (s Spec) Memberships() map[string][]string {
	memberOf := map[string][]string{}
	for _, role := range wantedRoles(s, catalog{}) {
		if !role.Absent {
			memberOf[role.Name] = role.MemberOf
		}
	}
	return memberOf
}
