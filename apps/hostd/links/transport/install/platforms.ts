/** The platforms for which both node-pty and koffi have prebuilt binaries. Linux requires glibc. */
export const PLATFORMS: readonly string[] = ['linux-x64', 'linux-arm64', 'darwin-x64', 'darwin-arm64'];
