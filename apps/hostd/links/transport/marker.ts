/** The line, newline included, that `fleet-hostd link` prints before its first frame. */
export const LINK_MARKER: string = 'fleet-hostd link: frames follow\n';
/** Printed before LINK_MARKER by a host that expects the installer and a release. */
export const INSTALL_MARKER: string = 'fleet-hostd link: send a release\n';
