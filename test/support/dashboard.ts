/** Opens the printed address as a browser does. Resolves to where that leads, and the cookie that it sets. */
export async function logIn(address: string) {
  const { headers } = await fetch(address, { redirect: 'manual', headers: { connection: 'close' } });
  return {
    url: new URL(headers.get('location')!, address).href,
    cookie: headers.get('set-cookie')!.split(';')[0]!,
  };
}

export async function askDashboard(address: string, path: string) {
  const { url, cookie } = await logIn(address);
  return fetch(url + path, { headers: { cookie, connection: 'close' } });
}
